# Rebuilds the tables and figures of the four papers, under results/papers. See docs/papers.md.
# A paper's tables find their studies by name, so keep the names.
seed: 1
papers: [da_dsl_l2, group_bridge, shrunken_centroids, rsdda]

simulation:
  scenarios: [1, 2, 3, 4]
  rho: [0.3, 0.6, 0.9]
  replicates: 800
  labels: [literal, centred]
  tuning: accuracy
  cutoff: model

centroid_runs: 100

# The follicular lymphoma data have no download. To run that study, give a directory that holds
# expression.tsv, samples.tsv (with the columns time and event) and, for probes, annotation.tsv:
# datasets: {follicular_lymphoma: DIRECTORY}

studies:
  # DA-DSL-L2. Only GSE110223's label rules are tested, so `expect` checks each cohort's classes.
  - name: lung
    <<: &as_in_da_dsl_l2
      alignment: centre
      tuning: accuracy
      cutoff: training
      max_genes: 1000
      methods: [da_dsl_l2, lasso, elastic_net, hlr, m_lasso, m_elastic_net, m_hlr, sgl, meta_lasso, dsl]
      evaluation: {scheme: none, leave_one_cohort_out: false}
    classes: [control, case]
    cohorts:
      - name: GSE12771
        geo: GSE12771
        platform: [GPL6097, GPL6102]
        labels:
          control: ["*control*", "*healthy*"]
          case: [case, "*nsclc*", "*lung cancer*", "*carcinoma*"]
        expect: {case: 118, control: 124}
        test_fraction: 0.3
      - name: GSE20189
        geo: GSE20189
        label_field: case status
        expect: {case: 81, control: 80-81}
        test_fraction: 0.3
    follow_up:
      gene_sets: [reactome]
      alterations: {cbioportal: luad_tcga_pan_can_atlas_2018}
      stand_in_for:
        survival: the paper's kmplot cohorts (this is GSE68465)
        grade: the paper's Oncomine cohort (this is GSE68465)
      survival:
        name: GSE68465
        geo: GSE68465
        where: {disease_state: [Lung Adenocarcinoma]}
        time_field: months_to_last_contact_or_death
        event_field: vital_status
      grade:
        name: GSE68465
        geo: GSE68465
        where: {disease_state: [Lung Adenocarcinoma]}
        label_field: histologic_grade
        levels: [well, moderate, poor]
        labels: {well: ["well*"], moderate: ["moderate*"], poor: ["poor*"]}

  - name: colorectal
    <<: *as_in_da_dsl_l2
    classes: [normal, tumour]
    cohorts:
      - name: GSE110223
        geo: GSE110223
        labels: &tissues
          normal: ["*normal*", "*noncancerous*", "*non-cancerous*"]
          tumour: ["*adenocarcinoma*", "colorectal cancer*", "*cancer tissue*", "tumor*"]
        expect: {normal: 13, tumour: 13}
        <<: &paired_by_title
          patient_field: title
          patient_pattern: 'Patient_(\d+)_'
      - name: GSE110224
        geo: GSE110224
        label_field: tissue
        labels: {normal: [normal adjacent], tumour: [primary colorectal adenocarcinoma]}
        expect: {normal: 17, tumour: 17}
        <<: *paired_by_title
      # The field that identifies this series' patients is unverified. It only validates.
      - name: GSE113513
        geo: GSE113513
        labels: *tissues
        expect: {normal: 14, tumour: 14}
        role: validation

  # The group bridge. Its tables for rosenwald and vantveer take only the data from here.
  - name: rosenwald
    <<: &as_in_group_bridge
      alignment: centre
      tuning: deviance
      cutoff: model
      max_genes: 300
      methods: [{name: group_bridge, filter: false}]
      evaluation: {panel_sizes: []}
    collapse: none
    cohorts:
      - {name: Rosenwald, dataset: rosenwald, time_field: time, event_field: event}

  - name: vantveer
    <<: *as_in_group_bridge
    classes: [metastasis-free, metastasis]
    collapse: none
    gene_sets: [kegg]
    cohorts:
      - {name: vantVeer, dataset: vantveer_probes, labels: {metastasis-free: 0, metastasis: 1}}

  - name: follicular
    <<: *as_in_group_bridge
    methods: [group_bridge, group_lasso, {name: group_lasso, label: lasso, clusters: genes}]
    evaluation: {scheme: leave_one_out, panel_sizes: []}
    gene_sets: [kegg]
    cohorts:
      - {name: Dave, dataset: follicular_lymphoma, time_field: time, event_field: event}

  - name: lenz
    <<: *as_in_group_bridge
    stand_in_for: the follicular lymphoma data
    methods: [{name: group_bridge, filter: false}, {name: group_lasso, filter: false}, m_lasso]
    evaluation: {folds: 5, permutations: 20, panel_sizes: []}
    collapse: none
    cohorts:
      - {name: CHOP, dataset: lenz, where: {cohort: CHOP}, time_field: time, event_field: event}
      - name: RCHOP
        dataset: lenz
        where: {cohort: RCHOP}
        time_field: time
        event_field: event
        role: validation

  # Shrunken centroids.
  - name: golub
    <<: &as_in_centroids
      alignment: centre
      tuning: accuracy
      tuning_folds: 10 # or the size of the smallest class, which makes 8 for Khan
      cutoff: model
      max_genes: 10000
      collapse: none
      methods: [alp_nsc, ahp_nsc, nsc, adaptive_nsc]
      evaluation: {scheme: none}
    classes: [ALL, AML]
    cohorts:
      - {name: Golub, dataset: golub, floor: 100, split_field: split}

  - name: khan
    <<: *as_in_centroids
    classes: [BL, EWS, NB, RMS]
    cohorts:
      - {name: Khan, dataset: khan, split_field: split}

  - name: golub_splits
    <<: *as_in_centroids
    classes: [ALL, AML]
    evaluation: {scheme: repeated_splits, repeats: 100, test_fraction: 0.472, panel_sizes: [], jobs: 1}
    cohorts:
      - {name: Golub, dataset: golub, floor: 100}

  - name: khan_splits
    <<: *as_in_centroids
    classes: [BL, EWS, NB, RMS]
    evaluation: {scheme: repeated_splits, repeats: 100, test_fraction: 0.241, panel_sizes: [], jobs: 1}
    cohorts:
      - {name: Khan, dataset: khan}

  - name: nci60_splits
    <<: *as_in_centroids
    classes: [BREAST, CNS, COLON, LEUKEMIA, MELANOMA, NSCLC, OVARIAN, RENAL]
    evaluation: {scheme: repeated_splits, repeats: 100, test_fraction: 0.344, panel_sizes: [], jobs: 1}
    cohorts:
      - {name: NCI60, dataset: nci60, exclude: [PROSTATE, UNKNOWN]}

  # RSDDA. These label rules are untested on the real series.
  - name: ethnicity
    classes: [negative, positive]
    methods: [rsdda]
    tuning: deviance
    gene_sets: [kegg]
    cohorts:
      - name: GSE2109
        geo: GSE2109
        label_field: Pathological ER
        where:
          Primary Site: [Breast]
          Gender: [Female]
          Ethnic Background: [African-American, Caucasian]
        expect: {negative: 72, positive: 142}
    subgroup:
      field: Ethnic Background
      values: [African-American]
      reference: [Caucasian]
      validation:
        name: GSE5847
        geo: GSE5847
        label_field: ER
        labels: {negative: ["neg*"], positive: ["pos*"]}
        exclude: [U]
        where: {race: [African American], source_name: ["*epithelium*"]}
        expect: {negative: 13, positive: 5}
