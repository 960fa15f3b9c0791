# The example: four synthetic cohorts with 20 informative genes (SYN0001 to SYN0020), batch effects
# and different probe sets. It needs no network. config/README.md explains every key.
seed: 1
studies:
  - name: example
    classes: [healthy, disease]
    methods: [da_dsl_l2, m_elastic_net, m_lasso, dsl]
    cohorts:
      - name: north
        synthetic: north
        label_field: disease state
      - name: south
        synthetic: south
        label_field: tissue
        labels: {healthy: ["*normal"], disease: [lesion]}
        patient_field: patient
      - name: east
        synthetic: east
        label_field: diagnosis
        labels: {healthy: [control], disease: [case]}
      - name: west
        synthetic: west
        label_field: disease state
        role: validation
