package stack

import "testing"

func TestSpacesMayFollowTheStartOfAHeredoc(t *testing.T) {
	source := "stack \"s\" {\nframework = \"torch\"\nrun \"r\" {\n  command = <<-EOT \t\r\n  echo a \r\n  echo b\r\n  EOT\r\n}\n}"
	if got := parseIn(t, []byte(source), nil).Runs[0].Command; got != "echo a \necho b" {
		t.Errorf("the command is %q", got)
	}
}
