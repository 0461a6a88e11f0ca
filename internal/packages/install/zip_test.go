package install

import (
	"slices"
	"testing"

	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
)

func TestAZippedSourceLosesOnlyItsTopDirectory(t *testing.T) {
	tests := []struct {
		members map[string]string
		want    []string
	}{
		{
			members: map[string]string{"a-1/setup.py": "", "a-1/a/b.py": "", "__MACOSX/a-1/._setup.py": ""},
			want:    []string{"/src/a/b.py", "/src/setup.py"},
		},
		{members: map[string]string{"setup.py": "", "a/b.py": ""}, want: []string{"/src/a/b.py", "/src/setup.py"}},
		{members: map[string]string{"a-1/setup.py": "", "a-1/../../b.py": ""}, want: nil},
	}
	for _, test := range tests {
		tree := layer.NewTree(t.TempDir())
		download := writeZip(t, "a-1.zip", test.members)
		err := Package(t.Context(), tree, lock.File{Kind: lock.Sdist}, download, Target{Prefix: "/src"})
		if got := tree.Paths(); !slices.Equal(got, test.want) || (err != nil) != (test.want == nil) {
			t.Errorf("%v: got %v and the error %v", test.members, got, err)
		}
		tree.Close()
	}
}
