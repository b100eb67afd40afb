"""The control plane role of the AgentField protocol, for executions and approvals."""

TRANSPORT = "agentfield"
