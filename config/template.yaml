# Run with: sigmeta run
# This is a working study of rheumatoid arthritis against healthy controls. Edit it for your data.
# Paths are relative to the working directory.

seed: 1
# mirror: [geo_files]   # directories searched before any download
# offline: true         # never download

studies:
  - name: my_study      # results go to results/my_study
    classes: [healthy, arthritis]        # of two, the last is the positive class
    methods: [da_dsl_l2, m_elastic_net]  # the first is the primary method
    # max_genes: 30                      # maximum signature size (default 200)
    # covariates: [age, sex]             # clinical variables to compare with and adjust for
    # assay: {genes: 12}                 # also design a qPCR or NanoString test
    # evaluation: {folds: 5}
    cohorts:
      # `sigmeta inspect GSE55235` lists a series' fields and values, and drafts its entry.
      - geo: GSE55235
        # platform: GPL96                # where a series has several
        label_field: disease state       # a characteristic, or title, source_name, description
        labels:                          # whole values in any case; * is a wildcard
          healthy: [healthy control]
          arthritis: [rheumatoid arthritis]
        exclude: ["*osteoarthriti*"]     # every other value must be listed here
        # patient_field: patient         # keeps a patient's samples in one fold
        # where: {tissue: ["synovial*"]} # keep only these samples

      - geo: GSE55457
        label_field: clinical status
        labels:
          healthy: [normal control]
          arthritis: [rheumatoid arthritis]
        exclude: [osteoarthritis]

      # Your own data, as TSV, CSV, Excel or Parquet:
      # - name: clinic
      #   expression: clinic.tsv         # genes by samples
      #   samples: clinic_samples.tsv    # the sample's ID first, and a column `label`
      #   annotation: probes.tsv         # only if the rows are not gene symbols
      #   role: validation               # external validation: never trained on
