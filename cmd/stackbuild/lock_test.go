package main

import (
	"strings"
	"testing"
	"time"
)

func TestAsOfIncludesTheWholeDayAndUpdatesEverything(t *testing.T) {
	for text, want := range map[string]time.Time{
		"2023-07-31":                time.Date(2023, time.August, 1, 0, 0, 0, 0, time.UTC),
		"2023-07-31T12:00:00+02:00": time.Date(2023, time.July, 31, 10, 0, 0, 0, time.UTC),
	} {
		request, err := lockFlags{asOf: text}.request([]string{"."})
		if err != nil || !request.AsOf.Equal(want) || !request.UpdateAll {
			t.Errorf("%s gives %+v, %v", text, request, err)
		}
	}

	request, err := lockFlags{asOf: "2023-07-31", update: []string{bareUpdate}}.request([]string{".", "numpy"})
	if err != nil || request.UpdateAll || len(request.Update) != 1 || len(request.Stacks.Paths) != 1 {
		t.Errorf("with a package, got %+v, %v", request, err)
	}

	_, err = lockFlags{asOf: "31/07/2023"}.request([]string{"."})
	if err == nil || !strings.Contains(err.Error(), "write it as 2023-07-31") {
		t.Errorf("got %v", err)
	}
}
