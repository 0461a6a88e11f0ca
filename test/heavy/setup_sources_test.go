//go:build heavy

package heavy

import (
	"testing"

	"stackbuild/test/harness"
)

// downloadDebianSource downloads the upstream archive of a source package, and returns its path.
func downloadDebianSource(t *testing.T, name string) string {
	dir := t.TempDir()
	harness.Shell(t, `
		cd "$1"
		mkdir -p lists/partial
		echo "deb-src $(`+printDebianMirror+`) main" >sources.list
		private_apt() {
			apt-get -qq -o Dir::Etc::sourcelist="$PWD/sources.list" -o Dir::Etc::sourceparts=- \
				-o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD" "$@"
		}
		private_apt update
		private_apt source --download-only "$2"`, dir, name)
	return harness.Glob(dir + "/*.orig.tar.?z")[0]
}
