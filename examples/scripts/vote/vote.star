# A weighted vote. Members learn whether the motion passed, and not by how much.
shares = {"alder": 45, "birch": 35, "cedar": 20}

in_favour = sum([shares[p] * column("vote == yes", p, records=1) for p in shares])
release("passed", in_favour > 50)
