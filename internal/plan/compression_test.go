package plan

import (
	"testing"

	"stackbuild/internal/abi"
)

func TestASiteThatCannotUnpackZstdGetsGzip(t *testing.T) {
	const torch = `framework = "torch==2.7.1";horovod = "none";`
	const waiver = `waive "site-compression" { reason = "new umoci" };`
	tests := []struct {
		stack, runtime string

		want     abi.Compression
		severity abi.Severity
		// finding is "" if there should be none.
		finding string
	}{
		{runtime: "sarus", want: abi.Gzip, severity: abi.Note, finding: "get gzip, because hpc runs sarus"},
		{runtime: "apptainer"},
		{stack: `compression = "gzip"`, runtime: "sarus", want: abi.Gzip},
		{stack: `compression = "zstd"`, runtime: "apptainer", want: abi.Zstd},
		{
			stack: `compression = "zstd"`, runtime: "sarus",
			want: abi.Zstd, severity: abi.Error, finding: `=> set compression = "gzip"`,
		},
		{
			stack: waiver + `compression = "zstd"`, runtime: "sarus",
			want: abi.Zstd, severity: abi.Note, finding: "waived: new umoci",
		},
	}
	for _, test := range tests {
		cell := planStack(t, torch+test.stack+` | runtime = "`+test.runtime+`"`, Known{})

		if got := cell.Declared.RequiredCompression(); got != test.want {
			t.Errorf("%+v: the compression is %q", test, got)
		}
		if isRefused := cell.Build == nil; isRefused != (test.severity == abi.Error) {
			t.Errorf("%+v: the findings are %+v", test, cell.Findings)
		}
		if test.finding != "" {
			expectFinding(t, cell, test.severity, "site-compression", test.finding)
		} else if findings := checkCompression(cell.Declared); findings != nil {
			t.Errorf("%+v: the findings are %+v", test, findings)
		}
	}
}

func TestAStackOnAPinMayNotSetZstdForSuchASite(t *testing.T) {
	declared := declare(t, expand(`from = "pins.json#a";compression = "zstd" | runtime = "sarus"`))[0]
	cell := OnPin(declared, KnownPin{Image: &abi.Image{Manifest: &abi.Manifest{}}})
	expectFinding(t, cell, abi.Error, "site-compression", "cannot unpack zstd")
}
