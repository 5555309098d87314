# A sealed-bid auction: the highest bidder wins, and pays the second-highest bid.
# Nothing else is decrypted, not even the winning bid. Bidders are numbered from 1
# in the order of their names, and the first of them wins a tie.
bids = [column("bid", p, bits=20, records=1) for p in parties if p != "seller"]

winner, best, price = 1, bids[0], 0
for i in range(1, len(bids)):
    winner = select(bids[i] > best, i + 1, winner)
    price = max(price, min(bids[i], best))
    best = max(bids[i], best)

release("winner", winner)
release("price", price)
