package rules

import (
	"strings"
	"testing"

	"stackbuild/internal/abi"
)

func TestTheFixNamesAToolkitThatSuitsTheDriversAndTheGPUs(t *testing.T) {
	ampere := []abi.Site{{Driver: "470.82.01", GPUs: []int{80}}}
	for _, test := range []struct {
		need ToolkitNeed
		want string
	}{
		{ToolkitNeed{Runtime: "10.2", Sites: sitesWithDrivers("470.82.01")}, "10.2 or 11.8"},
		{ToolkitNeed{Runtime: "10.2", Sites: sitesWithDrivers("470.82.01", "440.33.01")}, "10.2"},
		{ToolkitNeed{Runtime: "10.2", Sites: sitesWithDrivers("450.51.06")}, "10.2 or 11.0"},
		{ToolkitNeed{Runtime: "10.2", Sites: ampere}, "11.8"},
		{ToolkitNeed{Runtime: "10.2", GPUs: []int{30}}, "10.2"},
		{ToolkitNeed{Runtime: "10.2", SameMajor: true}, "10.2"},
		{ToolkitNeed{Runtime: "11.3", Sites: ampere}, "11.3"},
		{ToolkitNeed{Runtime: "11.3", GPUs: []int{90}, SameMajor: true}, "11.8"},
	} {
		if got := test.need.Fix(); !strings.HasPrefix(got, "give a CUDA "+test.want+" toolkit in cuda.toolkit") {
			t.Errorf("%+v: want %s, got %q", test.need, test.want, got)
		}
	}
}
