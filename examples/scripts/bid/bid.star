# A sealed-bid auction. The seller learns the highest bid, and each bidder only
# whether it has made that bid.
bids = {p: column("bid", p, min=0, max=100000, records=1) for p in parties if p != "seller"}
highest = max(bids.values())

release("highest bid", highest, to="seller")
for p, bid in bids.items():
    release(p + " wins", bid >= highest, to=[p, "seller"])
