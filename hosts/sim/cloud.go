package sim

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
)

// Cloud is the address of samestate's simulated API.
type Cloud string

// Request is one call of the API.
type Request struct {
	// Operation is create, read, update, delete, or plan, which asks what an update would do.
	Operation string `json:"operation"`
	Type      string `json:"type"`
	ID        string `json:"id"`
	Values    Value  `json:"values"`
	Prior     Value  `json:"prior"`
	// Config is the raw config of a create or an update.
	Config Value `json:"config"`
}

// Response is the API's answer.
type Response struct {
	// Values is the object, or nil if it does not exist. A call that fails may have left one.
	Values Value
	// Replacing are the attributes whose planned change forces a replacement.
	Replacing []string
	Error     string
}

// Call makes a request.
func (c Cloud) Call(request Request) (Response, error) {
	var response Response
	body, err := json.Marshal(request)
	if err != nil {
		return response, err
	}
	reply, err := http.Post(string(c), "application/json", bytes.NewReader(body))
	if err != nil {
		return response, err
	}
	defer reply.Body.Close()
	if err = json.NewDecoder(reply.Body).Decode(&response); err == nil && response.Error != "" {
		err = errors.New(response.Error)
	}
	return response, err
}
