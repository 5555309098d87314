# A joint stress test. Each bank knows its own loss, and what it owes each bank as
# a share of that lender's capital. Distress spreads along the debts for four
# rounds, and all learn only where it ends.
owed = [column("owed", bank, min=0, max=0.5, real=True, records=len(parties)) for bank in parties]
losses = sum([column("loss", bank, min=0, max=0.25, real=True, records=len(parties)) for bank in parties])

distress = sigmoid(8 * losses - 2)
for _ in range(4):
    distress = sigmoid(8 * losses + 2 * matvec(owed, distress) - 2)
release("distress", distress, tolerance=0.00001)
