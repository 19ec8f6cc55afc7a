package sim

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime/debug"

	"google.golang.org/grpc"
)

// Serve listens on loopback and prints the address. It ends when standard input closes, so that
// it cannot outlive samestate.
func Serve(register func(*grpc.Server) error) {
	log.SetOutput(io.Discard)
	server := grpc.NewServer(grpc.UnaryInterceptor(reportPanics))
	Check(register(server))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(err)
	fmt.Println(listener.Addr())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	Check(server.Serve(listener))
}

// reportPanics turns a panic into the error of its call, so that the engine names the resource
// and the rest of the pack need not be bisected.
func reportPanics(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("\npanic: %v\n\n%s", cause, debug.Stack())
		}
	}()
	return handle(ctx, request)
}
