package main

func Example() {
	main()
	// Output: variances: [9,0,9,900]
}
