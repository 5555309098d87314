# The data is synthetic.
version: 1
parties:
  - {name: insurer}
  - {name: shop, data: shop.csv}
  - {name: bank, data: bank.csv}
combiner: insurer
jobs:
  - name: tariff
    script: tariff.star
