;;; Emacs's own `M-x gdb' stops in a kernel and changes lane.  -*- lexical-binding: t -*-

(require 'gdb-mi)

(defun wait-for-text (buffer text)
  "Wait until the buffer that the function BUFFER gives holds the regexp TEXT."
  (let ((deadline (+ (float-time) 120))
        (contents (lambda () (with-current-buffer (funcall buffer) (buffer-string)))))
    (while (not (string-match-p text (funcall contents)))
      (when (> (float-time) deadline)
        (error "No %S in:\n%s" text (funcall contents)))
      (accept-process-output nil 0.1))))

(defun console () gud-comint-buffer)
(defun locals () (gdb-get-buffer-create 'gdb-locals-buffer))
(defun stack () (gdb-get-buffer-create 'gdb-stack-buffer))
(defun program-output () (gdb-get-buffer-create 'gdb-inferior-io))

(defun type-command (command)
  (with-current-buffer gud-comint-buffer
    (goto-char (point-max))
    (insert command)
    (comint-send-input)))

(setq gdb-non-stop-setting nil)
(gdb (combine-and-quote-strings (list (getenv "WAVEBREAK") "-i=mi" (getenv "PROGRAM_blur"))))
(wait-for-text #'console "(gdb) ")
(type-command (format "break blur.hip:%s if i == 326" (getenv "STORE_LINE")))
(type-command "run")
(wait-for-text #'console "hit Breakpoint 1")
(wait-for-text #'stack (format "in blur of .*blur.hip:%s" (getenv "STORE_LINE")))
(wait-for-text #'locals "sum +3912")
(type-command "lane 7")
(wait-for-text #'locals "sum +3924")
(type-command "set var sum = 20")
(type-command "continue")
(wait-for-text #'program-output "result\\[326\\] = 978, result\\[327\\] = 5$")
