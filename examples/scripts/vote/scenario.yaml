# The data is synthetic.
version: 1
parties:
  - {name: alder, data: alder.csv}
  - {name: birch, data: birch.csv}
  - {name: cedar, data: cedar.csv}
combiner: alder
jobs:
  - name: vote
    script: vote.star
