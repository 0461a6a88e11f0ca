package rules

import (
	"regexp"
	"testing"

	"stackbuild/internal/abi"
)

func sitesWithDrivers(drivers ...string) []abi.Site {
	var sites []abi.Site
	for _, driver := range drivers {
		sites = append(sites, abi.Site{Driver: driver})
	}
	return sites
}

func TestTheCompatDriverIsTheOneThatServesTheMostSites(t *testing.T) {
	for _, test := range []struct {
		cuda    string
		drivers []string
		want    string
	}{
		{"12.6", nil, "575.57.08"},
		{"13.0", nil, "590.48.01"},
		{"13.2", nil, "595.45.04"},
		{"13.2", []string{"535.104.05", "", "600.10"}, "595.45.04"},
		{"13.2", []string{"535.104.05", "550.54.15"}, "590.48.01"},
	} {
		if got := ChooseCompat(test.cuda, sitesWithDrivers(test.drivers...)); got == nil || got.Version != test.want {
			t.Errorf("CUDA %s on %v: want %s, got %+v", test.cuda, test.drivers, test.want, got)
		}
	}
	if got := ChooseCompat("11.8", sitesWithDrivers("418.67")); got != nil {
		t.Errorf("want none for CUDA 11, got %+v", got)
	}
}

func TestASiteIsCheckedWithTheDriverThatItWouldLoad(t *testing.T) {
	off := map[string]string{abi.CompatSwitch: "0"}
	for _, test := range []struct {
		name, cuda, compat, driver string
		gpu                        int
		env                        map[string]string
		// want matches a line "SEVERITY RULE: MESSAGE => FIX" for each finding.
		want string
	}{
		{"older", "13.0", "590.48.01", "535.104.05", 80, nil, `note site-compat: .*driver 590.48.01 there.*\n`},
		{"the same branch", "13.0", "590.48.01", "590.44", 80, nil, ``},
		{"newer", "13.0", "590.48.01", "595.45.04", 80, nil, ``},
		{"perhaps a consumer card", "13.0", "590.48.01", "550.54", 89, nil, `warning site-compat: .*not checked.*\n`},
		{"a consumer card that has no need", "12.6", "575.57.08", "535.104.05", 89, nil, `note site-compat: .*\n`},
		{"needed only for PTX", "12.8", "575.57.08", "560.35", 120, nil, `warning site-compat: .*to 570 or later.*\n`},
		{"left out", "13.0", "", "535.104.05", 80, nil, `error site-driver: .*compat = true in its cuda block; or .*\n`},
		{"left out, for PTX", "12.8", "", "560.35", 120, nil, `error site-ptx: .*compat = true.*, if those GPUs are.*\n`},
		{
			"a branch that none accepts", "13.0", "590.48.01", "565.57.01", 80, nil,
			`error site-driver: .*the branches 535, 550, 570, 575, 580 => [^=]*\n`,
		},
		{
			"a branch that another accepts", "13.2", "595.45.04", "550.54", 80, nil,
			`error site-driver: .*compat = true in its cuda block, and hpc among its sites.*\n`,
		},
		{
			"turned off", "13.0", "590.48.01", "535.104.05", 80, off,
			`error site-driver: .*or later => .*remove STACKBUILD_CUDA_COMPAT from the env of hpc; or .*\n`,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			facts := healthyFacts()
			facts.CUDA.Runtime, facts.CUDA.NVCC = test.cuda, test.cuda
			facts.CUDA.MinDriver = MinDriver(test.cuda)
			facts.CUDA.Compat = LookUpCompat(test.compat)
			site := facts.Sites[0]
			site.Name, site.Driver, site.GPUs, site.Env = "hpc", test.driver, []int{test.gpu}, test.env

			var got string
			for _, finding := range CheckSites(facts.Manifest, []abi.Site{site}) {
				got += string(finding.Severity) + " " + finding.Rule + ": " + finding.Message + " => " + finding.Fix + "\n"
			}
			if !regexp.MustCompile("^" + test.want + "$").MatchString(got) {
				t.Errorf("want %s, got:\n%s", test.want, got)
			}
		})
	}
}
