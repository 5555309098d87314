# The data is synthetic.
version: 1
parties:
  - {name: insurer, data: insurer.csv}
  - {name: clinic, data: clinic.csv}
combiner: insurer
jobs:
  - name: joined
    script: joined.star
    join: id
