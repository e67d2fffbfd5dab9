package web

import (
	"cmp"
	"net/http"

	"github.com/postern-proxy/postern/internal/drop"
)

// statuses has the reasons that are not 403.
var statuses = map[drop.Reason]int{
	drop.BadRequest:     http.StatusBadRequest,
	drop.BadProxyHeader: http.StatusBadRequest,

	drop.NoCredential: http.StatusUnauthorized,

	drop.UnknownHostname:    http.StatusNotFound,
	drop.ProtocolNotOffered: http.StatusNotFound,

	drop.RateLimited: http.StatusTooManyRequests,
	drop.SourceLimit: http.StatusTooManyRequests,
	drop.TicketInUse: http.StatusTooManyRequests,

	drop.DialFailed:        http.StatusBadGateway,
	drop.BadResponse:       http.StatusBadGateway,
	drop.ForbiddenUpstream: http.StatusBadGateway,

	drop.ServerClosed:    http.StatusServiceUnavailable,
	drop.Draining:        http.StatusServiceUnavailable,
	drop.ConnectionLimit: http.StatusServiceUnavailable,
	drop.SessionLimit:    http.StatusServiceUnavailable,
	drop.ServerLimit:     http.StatusServiceUnavailable,
	drop.NewSessionRate:  http.StatusServiceUnavailable,
	drop.NoDescriptor:    http.StatusServiceUnavailable,
	drop.TryAgain:        http.StatusServiceUnavailable,
	drop.NoTicketKeys:    http.StatusServiceUnavailable,
	drop.NoSourcePort:    http.StatusServiceUnavailable,
	drop.NoStreams:       http.StatusServiceUnavailable,
	drop.FilterPanic:     http.StatusServiceUnavailable,
}

func statusOf(why error) int { return cmp.Or(statuses[drop.Of(why)], http.StatusForbidden) }

// refuse answers with the reason's label, and nothing that the client wrote.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request, why error) {
	s.Relay.Traffic.Read.Dropped(why, 1)
	text, status := drop.Of(why).Error(), statusOf(why)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
		text += ": give ?token= or ?ticket=, in base64url"
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Cache-Control", "no-store")
	closeAfter(w, r)
	http.Error(w, text, status)
}

// closeAfter makes a response the last of its connection, so that what the client
// has sent behind the request is never read.
func closeAfter(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close")
	}
}

func isLast(w http.ResponseWriter) bool { return w.Header().Get("Connection") == "close" }
