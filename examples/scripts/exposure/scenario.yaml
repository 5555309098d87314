# The data is synthetic.
version: 1
parties:
  - {name: supervisor}
  - {name: north, data: north.csv}
  - {name: south, data: south.csv}
  - {name: west, data: west.csv}
combiner: supervisor
jobs:
  - name: exposure
    script: exposure.star
    where: [borrower == acme]
