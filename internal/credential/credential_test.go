package credential

import (
	"io"
	"strings"
	"testing"
)

func TestIsIn(t *testing.T) {
	const header = "-----BEGIN PRIVATE KEY-----"
	body := strings.Repeat("made", 16)
	for _, test := range []struct {
		path, content string
		want          bool
	}{
		{"/root/.netrc", "machine example.org", true},
		{"/root/.netrc", "", false},
		{"/p/.streamlit/secrets.toml", "a = 1", true},
		{"/p/.env.local", "A=1", true},
		{"/p/.env.example", "TOKEN=yours", false},
		{"/p/prod.env", "A=1\nexport HF_TOKEN='abc'\n", true},
		{"/p/example.env", "HF_TOKEN=yours", false},
		{"/p/cuda.env", "TOKENIZERS_PARALLELISM=false\nMAX_TOKENS=9\nTOKEN=\nPASSWORD=\"$P\"\n# SECRET=x", false},
		{"/p/.npmrc", "//example.org/:_authToken=abc", true},
		{"/p/.npmrc", "//example.org/:_authToken=${T}", false},
		{"/p/.dvc/config.local", "['remote \"s3\"']\n    secret_access_key = abc", true},
		{"/etc/pip.conf", "[global]\nindex-url = https://me:abc@example.org/simple", true},
		{"/etc/pip.conf", "[global]\nindex-url = https://me@example.org:8443/simple", false},
		{"/p/.condarc", "channels: [https://me:${T}@example.org]", false},
		{"/p/README.md", "https://me:abc@example.org\nTOKEN=abc", false},
		{"/p/deploy", header + "\n" + body, true},
		{"/p/values.yaml", "key: |\n  " + header + "\n  " + body, true},
		{"/p/keys.py", `KEY = ("` + header + `\n"` + "\n    \"" + body + `\n")`, true},
		{"/p/parser.py", `if text.startswith("` + header + `"):`, false},
	} {
		content := io.NewSectionReader(strings.NewReader(test.content), 0, int64(len(test.content)))
		if got, err := IsIn(content, test.path); err != nil || got != test.want {
			t.Errorf("%s with %q: got %v, %v", test.path, test.content, got, err)
		}
	}
}
