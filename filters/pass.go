package filters

// pass lets everything through.
type pass struct{ readOnly }

func newPass(s settings) Filter {
	s.Expect()
	return pass{}
}

func (pass) Traits() Traits     { return Traits{Name: "Pass", Role: Transform, PerSession: true} }
func (pass) Read(*Packet) error { return nil }
