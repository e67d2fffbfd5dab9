package value

import "testing"

func TestNearest(t *testing.T) {
	for typed, want := range map[string]string{
		"filtesr": "filters", "Filter": "filters", "METADATA_KEY": "metadataKey", "szie": "size", "ID": "id",
		"ip": "", "colour": "", "": "",
	} {
		if got, found := Nearest(typed, "id", "size", "filters", "clusters", "metadataKey"); got != want || found != (want != "") {
			t.Errorf("Nearest(%q) = %q, %v; want %q", typed, got, found, want)
		}
	}
}
