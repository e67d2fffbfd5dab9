package filters

import "encoding/binary"

// keyedValue is what one filter leaves for the next, for the life of a packet.
type keyedValue struct {
	key   string
	bytes []byte
	list  bool // bytes holds several values, written by appendItem
}

// SetValue keeps a copy of b under key, for the filters after this one.
func (p *Packet) SetValue(key string, b []byte) {
	p.values = append(p.values, keyedValue{key: key, bytes: p.keep(b)})
}

// Value returns what an earlier filter last stored under key. The several
// matches of a regex capture are no value.
func (p *Packet) Value(key string) ([]byte, bool) {
	if v := p.find(key); v != nil && !v.list {
		return v.bytes, true
	}
	return nil, false
}

func (p *Packet) setList(key string, items []byte) {
	p.values = append(p.values, keyedValue{key: key, bytes: p.keep(items), list: true})
}

func (p *Packet) find(key string) *keyedValue {
	for i := len(p.values) - 1; i >= 0; i-- {
		if p.values[i].key == key {
			return &p.values[i]
		}
	}
	return nil
}

// appendItem writes lists so that two are equal exactly if their bytes are.
func appendItem(list, item []byte) []byte {
	return append(binary.AppendUvarint(list, uint64(len(item))), item...)
}
