# A shop and a bank each hold points for one customer. The customer's insurer
# learns the discount for their sum, which a public table gives, and not the sum.
points = column("points", "shop", bits=5, records=1) + column("points", "bank", bits=5, records=1)
discount = [0] * 10 + [3] * 15 + [8] * 25 + [15] * 13

release("discount", lookup(discount, points), to="insurer")
