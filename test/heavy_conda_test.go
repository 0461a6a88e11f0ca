//go:build heavy

package test

import "testing"

// MXNet requires the wheel graphviz, which is another project than conda-forge's package of that name.
func TestHeavyCondaPrograms(t *testing.T) {
	m := newMachine(t).warm()
	file := m.plain(t, `conda = ["graphviz", "openjdk=8", "gxx_linux-64=12"]; packages = ["six"]`)
	built := m.build(t, "--strict", file)
	m.start(t, "run", plainImage, "--", "sh", "-ec", `echo 'digraph { a -> b }' | dot -Tpng >graph.png
		"$JAVA_HOME/bin/java" -version
		echo 'int main() { return 0; }' | "$CXX" -x c++ - -o empty; ./empty`).expect(0, "openjdk version")
	expectEqual(t, m.read("graph.png")[1:4], "PNG")
	m.start(t, "verify", file, plainImage).expect(0, built.Digest)
}

func TestHeavyABuildAnswersToThePlainName(t *testing.T) {
	m := newMachine(t).warm()
	m.write(t, "alias.hcl", `stack "alias" {
		framework = "tensorflow-cpu==2.16.2"
		horovod   = "none"
		mpi       = "none"
		packages  = ["tf-keras"]
	}`)
	m.build(t, "alias.hcl")
	m.start(t, "run", "oci:images:alias", "--", "pip", "check").expect(0, "No broken requirements")
	expectEqual(t, m.manifest(t, "alias").Framework.Package, "tensorflow-cpu")
}
