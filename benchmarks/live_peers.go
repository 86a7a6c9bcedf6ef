// The other side of the live benchmarks: the service that every system stands in front of,
// and a groupcache node. With no peers, that node is a plain LRU cache.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang/groupcache"
)

var (
	listen     = flag.String("listen", "", "host:port")
	upstream   = flag.String("upstream", "", "the service's URL; without it, be the service")
	peers      = flag.String("peers", "", "the URLs of all nodes, with commas between")
	cacheBytes = flag.Int64("cache-bytes", 0, "this node's memory")
	linkDelay  = flag.Duration("link-delay", 0, "added to each round trip between nodes")
)

// GET /o/NAME/MICROSECONDS/BYTES sleeps that long and returns that much.
func serveService() {
	var computedUs int64
	http.HandleFunc("/o/", func(w http.ResponseWriter, r *http.Request) {
		var name, us, size int64
		if _, err := fmt.Sscanf(r.URL.Path, "/o/%d/%d/%d", &name, &us, &size); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		time.Sleep(time.Duration(us) * time.Microsecond)
		atomic.AddInt64(&computedUs, us)
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", fmt.Sprint(size))
		w.Write(make([]byte, size))
	})
	http.HandleFunc("/computed-us", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, atomic.LoadInt64(&computedUs))
	})
}

type delayed struct{ http.RoundTripper }

func (d delayed) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(*linkDelay)
	return d.RoundTripper.RoundTrip(r)
}

func serveGroupcache() {
	transport := &http.Transport{MaxIdleConnsPerHost: 256}
	client := &http.Client{Transport: transport}
	if *peers != "" {
		pool := groupcache.NewHTTPPool("http://" + *listen)
		pool.Transport = func(context.Context) http.RoundTripper { return delayed{transport} }
		pool.Set(strings.Split(*peers, ",")...)
	}
	group := groupcache.NewGroup("f", *cacheBytes, groupcache.GetterFunc(
		func(_ context.Context, key string, sink groupcache.Sink) error {
			response, err := client.Get(*upstream + "/" + key)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			if err != nil {
				return err
			}
			return sink.SetBytes(body)
		}))
	http.HandleFunc("/f/", func(w http.ResponseWriter, r *http.Request) {
		var result groupcache.ByteView
		key := strings.TrimPrefix(r.URL.Path, "/f/")
		if err := group.Get(r.Context(), key, groupcache.ByteViewSink(&result)); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", fmt.Sprint(result.Len()))
		result.WriteTo(w)
	})
}

func main() {
	flag.Parse()
	if *upstream == "" {
		serveService()
	} else {
		serveGroupcache()
	}
	log.Fatal(http.ListenAndServe(*listen, nil))
}
