# The data is synthetic.
version: 1
parties:
  - {name: east, data: east.csv}
  - {name: north, data: north.csv}
  - {name: south, data: south.csv}
  - {name: west, data: west.csv}
combiner: east
jobs:
  - name: contagion
    script: contagion.star
    bootstrap: local
    trust_combiner: true
    timeout: 24h
