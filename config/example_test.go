package config_test

import (
	"fmt"

	"github.com/postern-proxy/postern/config"
)

func ExampleParse() {
	c, _ := config.Parse("postern.yaml", []byte("clusters: [{endpoints: [{address: udp://127.0.0.1:7001}]}]"), nil)
	fmt.Println(c.Endpoints[0].Host, c.Endpoints[0].Port, c.Endpoints[0].UDPOnly)

	_, err := config.Parse("postern.yaml", []byte("qcmp_port: 70000"), nil)
	fmt.Println(err)
	// Output:
	// 127.0.0.1 7001 true
	// postern.yaml:1:12: qcmp_port: "70000" is not valid: want a whole number from 1 to 65535
}
