package filters_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/postern-proxy/postern/config"
	"github.com/postern-proxy/postern/filters"
)

// banWord drops the packets from players that hold a word.
type banWord struct{ Word string }

var errBanned = errors.New("banned word")

func (*banWord) Traits() filters.Traits      { return filters.Traits{Name: "BanWord", Role: filters.Guard} }
func (*banWord) Write(*filters.Packet) error { return nil }

func (b *banWord) Read(p *filters.Packet) error {
	if bytes.Contains(p.Bytes(), []byte(b.Word)) {
		return errBanned
	}
	return nil
}

func ExampleRegistry_Register() {
	registry := filters.NewRegistry(nil)
	registry.Register("example.com/BanWord", func(config []byte) (filters.Filter, error) {
		filter := &banWord{}
		return filter, json.Unmarshal(config, filter)
	})
	c, err := config.Parse("c.yaml", []byte("filters: [{name: example.com/BanWord, config: {word: noclip}}]"), registry)
	if err != nil {
		log.Fatal(err)
	}

	chain := filters.NewChain(c.Filters...)
	var p filters.Packet
	for _, payload := range []string{"jump", "noclip on"} {
		p.Reset([]byte(payload), 0, len(payload))
		fmt.Println(payload+":", chain.Read(&p))
	}
	// Output:
	// jump: <nil>
	// noclip on: banned word
}
