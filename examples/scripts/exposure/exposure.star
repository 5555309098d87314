# Banks check their loans to one borrower against a joint limit. All learn
# whether it is exceeded; only the supervisor learns the sum.
exposure = total("amount", min=0, max=10000000, decimals=2)

release("over the limit", exposure > 25000000)
release("exposure", exposure, to="supervisor")
