package web

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/postern-proxy/postern/internal/drop"
	"github.com/postern-proxy/postern/proxy/internal/tcp"
)

// responseTimeout is how long a server has to start its answer, once it has the
// whole request. It leaves room for long polling.
const responseTimeout = 60 * time.Second

var errUpgraded = errors.New("the relay has taken the connection")

// exchange is one request to a server's TCP port. Each has a connection of its
// own, so no two players' requests ever share one.
type exchange struct {
	*pass
	w        http.ResponseWriter
	r        *http.Request
	link     *tcp.Link
	answer   *bufio.Reader
	upgraded bool
}

func isWebSocket(r *http.Request) bool {
	return r.Method == http.MethodGet && r.ProtoMajor == 1 && lists(r.Header, "Connection", "upgrade") && lists(r.Header, "Upgrade", "websocket")
}

// forward passes a request on. If the server takes it as a WebSocket, the TCP
// relay gets both connections and forward returns, which frees all that HTTP held.
func (s *Server) forward(w http.ResponseWriter, r *http.Request, p *pass) (err error) {
	x := &exchange{pass: p, w: w, r: r}
	if x.link, err = s.dial(r.Context(), p); err != nil {
		return err
	}
	stop := context.AfterFunc(r.Context(), x.link.Close)
	defer func() {
		if stop(); !x.upgraded {
			x.link.Close()
		}
	}()
	(&httputil.ReverseProxy{
		Rewrite: x.rewrite, Transport: x, ModifyResponse: x.inspect, ErrorLog: s.http1.ErrorLog,
		// The cause is left out of the log, because it may quote the request.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) {
			if !x.upgraded && r.Context().Err() == nil {
				err = drop.BadResponse
			}
		},
	}).ServeHTTP(w, r)
	return err
}

// rewrite finds the hop-by-hop and forwarding headers already removed.
func (x *exchange) rewrite(r *httputil.ProxyRequest) {
	in, out := r.In.Header, r.Out.Header
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	r.SetXForwarded()
	for _, name := range []string{"X-Forwarded-Host", "X-Forwarded-Proto"} {
		if in.Get(name) != "" && visitOf(r.In).isGateway() {
			out[name] = in[name]
		}
	}
	out.Set("X-Forwarded-For", x.from.Real.Addr().String())
	out.Set("X-Real-Ip", x.from.Real.Addr().String())
	out.Del("Expect") // answered here, when the body is read

	// Any other upgrade, such as h2c, would let later requests through unread.
	if r.Out.Close = !isWebSocket(r.In); r.Out.Close {
		out.Del("Connection")
		out.Del("Upgrade")
	} else {
		out.Set("Upgrade", "websocket")
	}
}

// RoundTrip reads while it writes, because a server may answer before it has the body.
func (x *exchange) RoundTrip(r *http.Request) (*http.Response, error) {
	answered, stopWaiting := context.WithCancel(context.Background())
	defer stopWaiting()
	go func() {
		err := r.Write(x.link)
		patience := responseTimeout
		if err != nil {
			patience = time.Second // for an answer that is already on its way
		}
		select {
		case <-answered.Done():
		case <-time.After(patience):
			x.link.Close()
		}
	}()
	head := &io.LimitedReader{R: x.link, N: maxHeaderBytes}
	x.answer = bufio.NewReader(head)
	for {
		response, err := http.ReadResponse(x.answer, r)
		if err != nil {
			return nil, err
		}
		if response.StatusCode < http.StatusContinue {
			return nil, drop.BadResponse
		}
		if response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols {
			head.N = math.MaxInt64
			response.Body = io.NopCloser(response.Body) // its own Close would read it to the end
			return response, nil
		}
	}
}

func (x *exchange) inspect(response *http.Response) error {
	switch asked := isWebSocket(x.r); {
	case response.StatusCode != http.StatusSwitchingProtocols:
		if asked {
			closeAfter(x.w, x.r)
		}
		return nil
	case !asked || !lists(response.Header, "Upgrade", "websocket"):
		return drop.BadResponse
	}
	return x.upgrade(response.Header)
}

// upgrade sends on what either side has said behind its headers, and starts the relay.
func (x *exchange) upgrade(header http.Header) error {
	player, early, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return err
	}
	x.upgraded = true
	if header.Get(protocolHeader) == "" && x.echo != "" {
		header.Set(protocolHeader, x.echo)
	}
	reply := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = header.Write(reply)
	reply.WriteString("\r\n")
	reply.Write(buffered(x.answer))

	v := visitOf(x.r)
	context.AfterFunc(x.link.Ended(), func() { v.end(nil) })
	stuck := time.AfterFunc(responseTimeout, x.link.Close)
	defer stuck.Stop()
	_ = player.SetWriteDeadline(time.Now().Add(v.server.Relay.OpeningTimeout))
	_, err = reply.WriteTo(player)
	_ = player.SetWriteDeadline(time.Time{})
	if first := buffered(early.Reader); err == nil && len(first) > 0 {
		_, err = x.link.Write(first)
	}
	if err != nil {
		x.link.Close()
	}
	x.link.Relay(bare(player))
	return errUpgraded
}

func buffered(r *bufio.Reader) []byte {
	b, _ := r.Peek(r.Buffered())
	return b
}
