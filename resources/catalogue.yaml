# Data that a config may name. An entry without files has no download: give its folder under `datasets`.
datasets:
  golub:
    credit: Golub et al. 1999, Science 286:531, from the Bioconductor package golubEsets
    licence: LGPL
    scale: linear
    files:
      - url: https://raw.githubusercontent.com/bioc/golubEsets/cc2a249fbbb9d92d5965887eea1d7359f353fbb5/data/golubMerge.rda
        sha256: df606bd3bcce2b31d66b569da83399512501c99d352b476dcc7f683a1c19b675
  khan:
    credit: Khan et al. 2001, Nature Medicine 7:673, from the CRAN package sda
    licence: GPL-3 or later
    scale: log
    files:
      - url: https://raw.githubusercontent.com/cran/sda/e63199d889983ff06c3474cf1c09189a2f7d80d7/data/khan2001.rda
        sha256: 58375ac1d95f1cd7c1138f22bf5bb03c8c8e1ecd849cebdf28e816266974acc5
  nci60:
    credit: Ross et al. 2000, Nature Genetics 24:227, from the Python package ISLP
    licence: BSD-3-Clause
    scale: log
    files:
      - url: https://raw.githubusercontent.com/intro-stat-learning/ISLP/d8b3105d5f792c5d0256e5b04284a5f85e2cca2e/ISLP/data/NCI60data.npy
        sha256: c31dc79edc9560ae047a156644ad5abcd0001bb121ad8149ca4b9bd372b38073
      - url: https://raw.githubusercontent.com/intro-stat-learning/ISLP/d8b3105d5f792c5d0256e5b04284a5f85e2cca2e/ISLP/data/NCI60labs.csv
        sha256: b1495c6b937d7f724de4e3065d4bd491e12c41da772a0665b596ae7b01ece16d
  rosenwald:
    credit: Rosenwald et al. 2002, NEJM 346:1937, imputed in the CRAN package ROC632
    licence: GPL-2 or later
    scale: log
    files:
      - url: https://raw.githubusercontent.com/cran/ROC632/e0a32cc230d34d9cb2163708a53ba4cdce013e41/data/DLBCLgenes.rda
        sha256: dce34b9880ad96f896e1c267ccd5e6fde6047953f84c95fa7b5714bc435e4c58
      - url: https://raw.githubusercontent.com/cran/ROC632/e0a32cc230d34d9cb2163708a53ba4cdce013e41/data/DLBCLpatients.rda
        sha256: 732881390ca2c672341a294e0c04cd6a8427b389aede7a005eef1251c0fc7545
  vantveer: &vantveer
    credit: van 't Veer et al. 2002, Nature 415:530, from the Bioconductor package cancerdata
    licence: GPL-2 or later
    scale: log10
    files:
      - url: https://raw.githubusercontent.com/bioc/cancerdata/c458aecbca57abd24bb1e0694fd47a4eb96eac15/data/VEER.RData
        sha256: 5c25f5f1bc0aff23e8220368331d8ba99de71f4e0c3f4734eff497f10e16694e
      - url: https://raw.githubusercontent.com/bioc/cancerdata/c458aecbca57abd24bb1e0694fd47a4eb96eac15/data/YOUNG.RData
        sha256: e4a518abc3719fb03bebdb1f6ef23d8a8066c58db05eaf8ac432d7e1f11a3279
  vantveer_probes: *vantveer
  lenz:
    credit: Lenz et al. 2008, NEJM 359:2313, cut to 3,833 probes in the CRAN package bujar
    licence: GPL-2
    scale: log
    files:
      - url: https://raw.githubusercontent.com/cran/bujar/9dbf65067d18bd65681c51d167615b297860383e/data/chop.rda
        sha256: 9daa06f355f8225ef045b442660e6dcdbaeed26b9fad519539c0c97a43109323
      - url: https://raw.githubusercontent.com/cran/bujar/9dbf65067d18bd65681c51d167615b297860383e/data/rchop.rda
        sha256: c3ea70b5441c912f2dcdfef9f0cb5be958984f522c473752b45e9aa70b96d9a1
  follicular_lymphoma:
    credit: Dave et al. 2004
gene_sets:
  hallmark:
    credit: MSigDB 2024.1 Hallmark (Liberzon et al. 2015)
    licence: CC BY 4.0
    files:
      - url: https://data.broadinstitute.org/gsea-msigdb/msigdb/release/2024.1.Hs/h.all.v2024.1.Hs.symbols.gmt
        sha256: ee2463540042078bfa3f67828e1e223bb354446d9fbb4d22845866835ba5c772
  reactome:
    credit: Reactome, from MSigDB 2024.1 (Liberzon et al. 2011)
    licence: CC BY 4.0
    files:
      - url: https://data.broadinstitute.org/gsea-msigdb/msigdb/release/2024.1.Hs/c2.cp.reactome.v2024.1.Hs.symbols.gmt
        sha256: 9ea1b5e656597daf423e41c5ebcaa9892bfedf3292fff768605d7b0d5e5e9703
  kegg:
    credit: KEGG MEDICUS, from MSigDB 2024.1 (Liberzon et al. 2011)
    licence: CC BY-SA 4.0
    files:
      - url: https://data.broadinstitute.org/gsea-msigdb/msigdb/release/2024.1.Hs/c2.cp.kegg_medicus.v2024.1.Hs.symbols.gmt
        sha256: 0b4e0d7c05e8fb12f9ffcc42bc69e54a590c6d68cabb4062f17bdc37ac57674b
