# An insurer knows what each person cost, and a clinic who took part in a course.
cost = column("cost", min=0, max=100000, decimals=2)
took_part = column("course == yes")

release("participants", sum(took_part), min_count=3)
release("their cost", dot(cost, took_part))
release("cost of the others", dot(cost, 1 - took_part))
