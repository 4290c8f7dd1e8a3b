-- Neovim's own Termdebug, which speaks MI on a second terminal, stops in a kernel and changes lane.

local function text_of_terminals()
  local lines = {}
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    if vim.bo[buffer].buftype == "terminal" then
      vim.list_extend(lines, vim.api.nvim_buf_get_lines(buffer, 0, -1, false))
    end
  end
  return table.concat(lines, "\n")
end

local function wait_for(what, holds)
  assert(vim.wait(120000, holds, 50), "no " .. what .. " in:\n" .. text_of_terminals())
end

local function wait_for_text(text)
  wait_for(text, function() return text_of_terminals():find(text, 1, true) ~= nil end)
end

local function is_marked_as_current(line)
  if vim.fn.bufnr("blur.hip") < 0 then return false end
  local signs = vim.fn.sign_getplaced(vim.fn.bufnr("blur.hip"), { group = "*", lnum = line })[1].signs
  return #vim.tbl_filter(function(sign) return sign.name == "debugPC" end, signs) == 1
end

local function debug()
  local line = tonumber(vim.env.STORE_LINE)
  vim.o.columns = 200
  vim.o.lines = 100
  vim.g.termdebugger = vim.env.WAVEBREAK
  vim.cmd("packadd termdebug")
  vim.cmd("Termdebug " .. vim.fn.fnameescape(vim.env.PROGRAM_blur))
  vim.fn.TermDebugSendCommand("break blur.hip:" .. line .. " if i == 326")
  wait_for_text("Breakpoint 1")
  vim.cmd("Run")
  wait_for("mark of the current line", function() return is_marked_as_current(line) end)
  vim.fn.TermDebugSendCommand("lane 7")
  vim.fn.TermDebugSendCommand("print sum")
  wait_for_text("$1 = 3924")
  vim.cmd("Evaluate sum += 76")
  wait_for("value", function() return vim.fn.execute("messages"):find("4000") ~= nil end)
  vim.cmd("Continue")
  wait_for_text("result[326] = 978, result[327] = 1000")
end

local passed, problem = pcall(debug)
io.stderr:write(problem or "")
vim.cmd(passed and "qall!" or "cquit")
