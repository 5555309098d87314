package main

// Five rounds go 31/32 of the way to the weighted mean of the sites' best models, (0.4, -0.32).
func Example() {
	main()
	// Output: the model is [0.3875 -0.3100]
}
