# The data is synthetic.
version: 1
parties:
  - {name: institute, data: institute.csv}
  - {name: clinic, data: clinic.csv}
combiner: institute
jobs:
  - name: risk
    script: risk.star
