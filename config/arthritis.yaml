# Rheumatoid arthritis against healthy controls, in synovial tissue (Woetzel et al. 2014).
# Both series and their platform's annotation are downloaded from GEO.
studies:
  - name: arthritis
    classes: [healthy, rheumatoid arthritis]
    methods: [da_dsl_l2, m_elastic_net]
    cohorts:
      - name: GSE55235
        geo: GSE55235
        label_field: disease state
        labels: {healthy: [healthy control], rheumatoid arthritis: [rheumatoid arthritis]}
        exclude: ["*osteoarthriti*"] # spelt two ways in this series
      - name: GSE55457
        geo: GSE55457
        label_field: clinical status
        labels: {healthy: [normal control], rheumatoid arthritis: [rheumatoid arthritis]}
        exclude: [osteoarthritis]
