# The jobs' environment under --software-deployment-method conda. The versions are those of
# requirements.txt, so that the tables are the same. sigmeta itself comes from the calling Python.
channels:
  - conda-forge
dependencies:
  - python=3.15
  - pip
  - pip:
      - filelock==4.7.0
      - fonttools==4.69.1
      - geoparse==2.0.4
      - isal==1.9.1
      - jinja2==3.1.6
      - markupsafe==3.0.4
      - matplotlib==3.11.2
      - numba==0.68.1
      - numpy==2.5.5
      - openpyxl==3.1.5
      - pandas==3.1.2
      - pillow==13.1.0
      - platformdirs==4.16.0
      - pyarrow==27.0.0
      - pycombat==0.20
      - pydantic==2.14.4
      - python-calamine==0.12.0
      - pyyaml==6.0.5
      - rdata==1.1.0
      - requests==2.34.2
      - scikit-learn==1.10.0
      - scipy==1.18.1
      - six==1.17.0
      - threadpoolctl==3.8.0
