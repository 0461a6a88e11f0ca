package jobenv

import (
	"os/exec"
	"strings"
	"testing"

	"stackbuild/internal/base/environ"
)

// Every pair of statements is either refused with its line, or read as bash runs it.
func TestNoScriptIsSilentlyMisread(t *testing.T) {
	statements := []string{
		`export LD_LIBRARY_PATH=/old`,
		`export LD_LIBRARY_PATH`,
		`export LD_LIBRARY_PATH=/new PYTHONPATH=$LD_LIBRARY_PATH`,
		`LD_LIBRARY_PATH=/new PYTHONPATH=$LD_LIBRARY_PATH`,
		`export PYTHONPATH=/a PYTHONPATH+=:/b`,
		`export PYTHONPATH=/a PYTHONPATH=$PYTHONPATH:/b`,
		`: "${LD_LIBRARY_PATH:=/opt/lib}"`,
		`A=${LD_PRELOAD:=/x.so}`,
		`A=${LD_PRELOAD=/x.so}`,
		`echo $((PYTHONPATH=1)) >/dev/null`,
		`A=$((PYTHONPATH++))`,
		`A=; export A`,
		`unset A`,
		`export PYTHONPATH=${A-/default}`,
		`export PYTHONPATH=${A:-~/lib}`,
		`export PYTHONPATH=${A:-a\ b}`,
		`export PYTHONPATH=/a${PYTHONPATH:+:/b}`,
		`export PYTHONPATH=/a${PYTHONPATH:+:$PYTHONPATH}`,
		`export PYTHONPATH=/{a,b}`,
		`readonly LD_LIBRARY_PATH=/fixed`,
		`declare -n A=LD_PRELOAD; A=/y.so`,
		`declare -u PYTHONPATH`,
		`declare -i PYTHONPATH=1+1`,
		`local PYTHONPATH=/local`,
		`A=$(false) && LD_PRELOAD=/z.so`,
		`true() { LD_PRELOAD=/f.so; }; true`,
		`set -k; : LD_PRELOAD=/k.so`,
		`set -eo pipefail`,
	}
	names := []string{"LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH"}
	imageVariables := []string{"PYTHONPATH=/image"}
	compared := 0
	for _, first := range statements {
		for _, second := range statements {
			text := "B=1\n" + first + "\n" + second + "\n"
			job, err := parse("job.env", []byte(text))
			if err != nil {
				if !strings.Contains(err.Error(), "job.env:") {
					t.Errorf("%q gave %v", text, err)
				}
				continue
			}
			bash := exec.Command("bash", "-c", text+`printf '%s|' "$`+strings.Join(names, `" "$`)+`"`)
			bash.Env = append([]string{"HOME=/home/me"}, imageVariables...)
			want, err := bash.Output()
			job = Apply(job, environ.Parse(imageVariables))
			got := ""
			for _, name := range names {
				got += job[name] + "|"
			}
			if err != nil || got != string(want) {
				t.Errorf("%q gave %q; bash gives %q, %v", text, got, want, err)
			}
			compared++
		}
	}
	if compared < 100 {
		t.Errorf("only %d scripts were read", compared)
	}
}
