package agones

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// gameServer is the part of a GameServer that the rules read.
type gameServer struct {
	APIVersion string   `json:"apiVersion" yaml:"apiVersion"`
	Kind       string   `json:"kind" yaml:"kind"`
	Metadata   metadata `json:"metadata" yaml:"metadata"`
	Spec       struct {
		Ports []specPort `json:"ports" yaml:"ports"`
	} `json:"spec" yaml:"spec"`
	Status struct {
		State     string       `json:"state" yaml:"state"`
		Address   string       `json:"address" yaml:"address"`
		Addresses []address    `json:"addresses" yaml:"addresses"`
		Ports     []statusPort `json:"ports" yaml:"ports"`
	} `json:"status" yaml:"status"`

	// flaw says which field could not be decoded. The other fields are good.
	flaw error
}

type metadata struct {
	Name              string            `json:"name" yaml:"name"`
	Namespace         string            `json:"namespace" yaml:"namespace"`
	UID               string            `json:"uid" yaml:"uid"`
	ResourceVersion   scalar            `json:"resourceVersion" yaml:"resourceVersion"`
	CreationTimestamp string            `json:"creationTimestamp" yaml:"creationTimestamp"`
	DeletionTimestamp string            `json:"deletionTimestamp" yaml:"deletionTimestamp"`
	Labels            map[string]scalar `json:"labels" yaml:"labels"`
	Annotations       map[string]scalar `json:"annotations" yaml:"annotations"`
}

type specPort struct {
	Name          string `json:"name" yaml:"name"`
	PortPolicy    string `json:"portPolicy" yaml:"portPolicy"`
	Protocol      string `json:"protocol" yaml:"protocol"`
	ContainerPort scalar `json:"containerPort" yaml:"containerPort"`
	HostPort      scalar `json:"hostPort" yaml:"hostPort"`
}

type statusPort struct {
	Name string `json:"name" yaml:"name"`
	Port scalar `json:"port" yaml:"port"`
}

type address struct {
	Type    string `json:"type" yaml:"type"`
	Address string `json:"address" yaml:"address"`
}

// scalar is a string or a number as it was typed, so that a message can quote
// a number that fits no integer.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}

// decodeJSON reads the next GameServer. A field of the wrong type is that
// object's flaw, not an error: the stream goes on.
func decodeJSON(decode func(any) error) (*gameServer, error) {
	gs := new(gameServer)
	err := decode(gs)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := map[reflect.Kind]string{reflect.String: "a string", reflect.Slice: "a list", reflect.Struct: "an object", reflect.Map: "an object"}
		gs.flaw, err = fmt.Errorf("%s: want %s", wrong.Field, want[wrong.Type.Kind()]), nil
	}
	return gs, err
}

// listHeader is all of a list but its items.
type listHeader struct {
	kind     string
	metadata struct {
		ResourceVersion scalar `json:"resourceVersion"`
		Continue        string `json:"continue"`
	}
}

// decodeJSONList reads an object or an array, and hands out its items one by
// one, so that a long list is never in memory as a whole. Only a comma and
// spaces lie between the offset after and the item.
func decodeJSONList(dec *json.Decoder, each func(gs *gameServer, after int64) error) (list listHeader, err error) {
	open, err := dec.Token()
	switch {
	case err != nil || open == nil:
		return list, err
	case open != json.Delim('[') && open != json.Delim('{'):
		return list, errors.New("want an object or a list")
	case open == json.Delim('['):
		list.kind = "List"
	}
	for err == nil && dec.More() {
		if open == json.Delim('{') {
			err = list.decodeField(dec, each)
			continue
		}
		var gs *gameServer
		after := dec.InputOffset()
		if gs, err = decodeJSON(dec.Decode); err == nil {
			err = each(gs, after)
		}
	}
	if err == nil {
		_, err = dec.Token()
	}
	return list, err
}

func (l *listHeader) decodeField(dec *json.Decoder, each func(*gameServer, int64) error) error {
	switch key, err := dec.Token(); {
	case err != nil:
		return err
	case key == "items":
		_, err := decodeJSONList(dec, each)
		return err
	case key == "kind":
		return dec.Decode(&l.kind)
	case key == "metadata":
		return dec.Decode(&l.metadata)
	}
	return dec.Decode(new(json.RawMessage))
}
