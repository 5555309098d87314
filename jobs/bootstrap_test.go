package jobs_test

import (
	"strings"
	"testing"

	"github.com/witan-fhe/witan/jobs"
)

func TestTheKeyBootstrap(t *testing.T) {
	for keys, want := range map[string]string{
		"bootstrap: collective":           "",
		"bootstrap: local\njoin: id":      "",
		"bootstrap: local":                "job.yaml:4: bootstrap: this job never refreshes",
		"bootstrap: everywhere\njoin: id": "job.yaml:4: bootstrap: expected collective or local",
	} {
		_, err := jobs.Parse("job.yaml", []byte("version: 1\nname: n\nanalysis: count\n"+keys))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", keys, err, want)
		}
	}
}
