// Package seeded, when a test imports it, makes property tests draw the same
// cases in every run. To explore others, pass -rapid.seed=0.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // defines the flag
)

func init() { _ = flag.Set("rapid.seed", "1") }
