exec wavebreak --interpreter=dap
