package simulations

import "fmt"

func checkName(name string) error {
	if name == "" {
		return fmt.Errorf("a party needs a name")
	}
	return nil
}
