// Package pb is the code generated from the .proto files in the folder above.
// Regenerating it needs protoc, protoc-gen-go and protoc-gen-go-grpc.
package pb

//go:generate protoc -I .. --go_out=. --go_opt=paths=source_relative --go-grpc_out=. --go-grpc_opt=paths=source_relative api.proto catalog.proto command.proto manifest.proto member.proto
