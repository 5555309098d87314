# The institute's logistic model scores the clinic's patients. The institute
# sees no record, and the clinic no coefficient.
model = column("coefficient", "institute", min=-3, max=3, real=True, records=4)

age = column("age", "clinic", min=0, max=110)
pressure = column("pressure", "clinic", min=60, max=240)
smoker = column("smoker == yes", "clinic")

score = matvec([1, (age - 60) / 20, (pressure - 130) / 40, smoker], model)
release("risk", sigmoid(score), to="clinic", tolerance=0.00001)
