package filters

import (
	"encoding/binary"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/postern-proxy/postern/internal/drop"
)

// compress packs or unpacks whole datagrams.
type compress struct{ onRead, onWrite *conversion }

// conversion is one direction's work. Nil does nothing.
type conversion struct {
	// convert returns the new payload, in the packet's scratch space.
	convert  func(*Packet) ([]byte, error)
	from, to prometheus.Counter
}

func newCompress(s settings) Filter {
	s.Expect("mode", "on_read", "on_write")
	pack, unpack := packSnappy, unpackSnappy
	if s.Get("mode").Choice("SNAPPY", "LZ4") == "LZ4" {
		pack, unpack = packLZ4, unpackLZ4
	}
	direction := func(event string) *conversion {
		packed := s.counter("compressed_bytes_total", "Bytes in their compressed form.", event)
		plain := s.counter("decompressed_bytes_total", "Bytes in their plain form.", event)
		switch s.Need("on_"+event).Choice("COMPRESS", "DECOMPRESS", "DO_NOTHING") {
		case "COMPRESS":
			return &conversion{pack, plain, packed}
		case "DECOMPRESS":
			return &conversion{unpack, packed, plain}
		}
		return nil
	}
	return &compress{direction("read"), direction("write")}
}

func (*compress) Traits() Traits {
	return Traits{Name: "Compress", Role: Transform, Streams: StreamsSkip}
}

func (c *compress) Read(p *Packet) error  { return c.onRead.apply(p) }
func (c *compress) Write(p *Packet) error { return c.onWrite.apply(p) }

func (c *conversion) apply(p *Packet) error {
	if c == nil {
		return nil
	}
	converted, err := c.convert(p)
	if err != nil {
		return err
	}
	c.from.Add(float64(len(p.Bytes())))
	c.to.Add(float64(len(converted)))
	return p.Replace(converted)
}

func packSnappy(p *Packet) ([]byte, error) {
	return s2.EncodeSnappy(p.scratch(s2.MaxEncodedLen(len(p.Bytes()))), p.Bytes()), nil
}

func unpackSnappy(p *Packet) ([]byte, error) {
	plain, _, err := roomToUnpack(p)
	if err != nil {
		return nil, err
	}
	if plain, err = s2.Decode(plain, p.Bytes()); err != nil {
		return nil, drop.BadCompression
	}
	return plain, nil
}

func packLZ4(p *Packet) ([]byte, error) {
	packed := p.scratch(binary.MaxVarintLen16 + lz4.CompressBlockBound(len(p.Bytes())))
	header := binary.PutUvarint(packed, uint64(len(p.Bytes())))
	size, err := lz4.CompressBlock(p.Bytes(), packed[header:], nil)
	return packed[:header+size], err
}

func unpackLZ4(p *Packet) ([]byte, error) {
	plain, block, err := roomToUnpack(p)
	if err != nil {
		return nil, err
	}
	// A block that is short of its claim would pass on bytes of an earlier packet.
	if size, err := lz4.UncompressBlock(block, plain); err != nil || size != len(plain) {
		return nil, drop.BadCompression
	}
	return plain, nil
}

// roomToUnpack reads the plain size, with which both formats start.
func roomToUnpack(p *Packet) (plain, block []byte, err error) {
	size, header := binary.Uvarint(p.Bytes())
	switch {
	case header <= 0:
		return nil, nil, drop.BadCompression
	case size > MaxPacket:
		return nil, nil, drop.TooLarge
	}
	return p.scratch(int(size)), p.Bytes()[header:], nil
}
