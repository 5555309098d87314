package main

import "os"

func Example() {
	run(os.Stdout)
	// Output:
	// sensor 1: variance 9
	// sensor 2: variance 0
	// sensor 3: variance 9
	// sensor 4: variance 900
}
