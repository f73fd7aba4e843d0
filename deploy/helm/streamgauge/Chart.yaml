apiVersion: v2
name: streamgauge
description: A reverse proxy that times LLM streams and flags upstream buffering
version: 0.2.0
appVersion: 0.2.0
