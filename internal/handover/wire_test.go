package handover

import "testing"

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"version":1,"step":"sessions","sockets":["upstream/0"],"records":[{}],"more":true}`), 1)
	f.Add([]byte(`{"version":2}`), 0)
	f.Fuzz(func(t *testing.T, data []byte, descriptors int) {
		if m, err := decode(data, descriptors); err == nil && (m.Version != version || len(m.Sockets) != descriptors) {
			t.Errorf("accepted %+v with %d descriptors", m, descriptors)
		}
	})
}
