# The data is synthetic.
version: 1
parties:
  - {name: seller}
  - {name: ada, data: ada.csv}
  - {name: bruno, data: bruno.csv}
  - {name: carla, data: carla.csv}
combiner: seller
jobs:
  - name: auction
    script: auction.star
